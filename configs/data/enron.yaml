# E-mail among Enron's staff, as prepared by Poursafaei et al. (2022).
url: https://zenodo.org/records/7213796/files/enron.zip?download=1#enron/ml_enron.csv
