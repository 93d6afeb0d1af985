# Ratings of trust among traders on Bitcoin Alpha (Kumar et al., 2016).
url: https://snap.stanford.edu/data/soc-sign-bitcoinalpha.csv.gz
src: 0
dst: 1
features: 2
time: 3
