# Transactions as ethereum-etl exports them, whose columns are recognised. There is no public file.
path: ???
