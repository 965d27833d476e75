"""The best flow through a network: shortest paths, transport plans, and their relatives.

An arc carries a flow between its bounds, and each node passes on all that it receives. A supply is
an arc whose bounds are equal.

    graph        a network, and the best flows for a batch of scores
    recognition  finding the network in a set's constraints
    simplex      the network simplex method, in whole numbers and so without a tolerance
    start        its first basis, from the best paths to the demands
    tree         its basis, a spanning tree
"""
