name: popularity
factory: popularity.Popularity
arguments:
  hidden: 16
embedding: state # so that no neighbours are sampled
