# Poursafaei et al., 2022. It learns nothing, and samples as little as it can.
name: edgebank
factory: distgraph.models.edgebank.EdgeBank
embedding: state
