# Posts to subreddits, labelled by the user's ban (Kumar, Zhang and Leskovec, 2019).
url: https://snap.stanford.edu/jodie/reddit.csv
bipartite: true
label: 3 # by position, since copies of the file call it state_label or label
