# Messages among students (Panzarasa, Opsahl and Carley, 2009).
url: https://snap.stanford.edu/data/CollegeMsg.txt.gz
src: 0
dst: 1
time: 2
