"""Plain torch modules. Shapes follow the legend in `distgraph.sampling.plan`; D is the width."""
