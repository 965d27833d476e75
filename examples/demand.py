"""Train a network whose outputs meet a demand that differs for each example, on generated data.

Six generators share each hour's demand, within their capacities and the limit of one power line.
The network sees the fuel prices and the demand, and learns the cheapest dispatch in float32
mini-batches. Its last layer projects on the hour's own set. It needs PyTorch.
"""

import numpy as np
import torch

import polyproj as pp
import polyproj.torch as ppt

CAPACITIES = np.array([1.0, 1.0, 1.5, 1.5, 2.0, 2.0])
N_TRAIN, N_TEST, EPOCHS, BATCH = 2048, 512, 20, 64

power = pp.real(6, 0, CAPACITIES)
DISPATCHES = pp.Polytope(
    power,
    {"demand": power.sum() == pp.parameter("demand"), "line": power[3:].sum() <= 4},
)


def hours(n, rng):
    """Return features, demands, and the dispatches that minimise Σ price × power + ½ power²."""
    prices, demand = rng.uniform(0, 2, (n, 6)), rng.uniform(1, 7, n)
    best = pp.project(DISPATCHES.given(demand=demand), -prices)
    features = np.column_stack([prices - 1, (demand - 4) / 3])
    return [torch.tensor(each, dtype=torch.float32) for each in (features, demand, best)]


def projected(scores, demand):
    return ppt.project(DISPATCHES.given(demand=demand), scores)


def trained(last_layer, features, demand, best):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(7, 64), torch.nn.ReLU(), torch.nn.Linear(64, 6))
    optimizer = torch.optim.Adam(network.parameters(), lr=3e-3)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(features)).split(BATCH):
            dispatch = last_layer(network(features[batch]), demand[batch])
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(dispatch, best[batch]).backward()
            optimizer.step()
    return network


def main():
    """Compare the networks, and return the test demands and each network's dispatches."""
    rng = np.random.default_rng(0)
    train, (features, demand, best) = hours(N_TRAIN, rng), hours(N_TEST, rng)
    plain, constrained = trained(lambda scores, _: scores, *train), trained(projected, *train)
    with torch.no_grad():
        dispatches = {
            "no projection": plain(features),
            "projected afterwards": projected(plain(features), demand),
            "trained through it": projected(constrained(features), demand),
        }
    print(f"generated data: {N_TRAIN} training and {N_TEST} test hours")
    print(f"{'network':<22}{'mean error':>12}{'worst miss of demand':>22}{'valid':>8}")
    sets = DISPATCHES.given(demand=demand)
    for name, dispatch in dispatches.items():
        error, miss = (dispatch - best).abs().mean(), pp.violations(sets, dispatch)["demand"].max()
        print(f"{name:<22}{error:>12.4f}{miss:>22.4f}{pp.is_output(sets, dispatch).mean():>8.0%}")
    return demand, dispatches


if __name__ == "__main__":
    main()
