"""Show, Observe and Tell (Chen et al. 2018). The equations that this package cites are that paper's."""
