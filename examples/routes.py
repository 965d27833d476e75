"""Learn to choose routes across a grid on limited fuel, from observed ones. The data is generated.

The routes are declared twice: as a flow with a fuel row, which is a relaxation, and by a
shortest-path routine alone, which gives their exact hull.
"""

import numpy as np
from sklearn.model_selection import train_test_split

import polyproj as pp


class Routes(pp.ConvexSet):
    """The paths from the first node to the last that use at most `tank` units of fuel."""

    def __init__(self, edges: np.ndarray, fuel: np.ndarray, tank: int) -> None:
        super().__init__(len(edges))
        self.edges, self.fuel, self.tank = edges, fuel, tank  # Edges are in topological order.


@pp.register_argmax(Routes)
def best_routes(routes: Routes, scores: np.ndarray) -> np.ndarray:
    """Find the best score to each node for each allowance of fuel, and then walk back."""
    n, goal, tank = len(scores), routes.edges.max(), routes.tank
    best = np.full((goal + 1, tank + 1, n), -np.inf)
    best[0], last_edge = 0.0, np.zeros(best.shape, dtype=int)
    for edge, ((tail, head), fuel) in enumerate(zip(routes.edges, routes.fuel, strict=True)):
        through = best[tail, : tank + 1 - fuel] + scores[:, edge]
        last_edge[head, fuel:][through > best[head, fuel:]] = edge
        np.maximum(best[head, fuel:], through, out=best[head, fuel:])
    paths, node, left = np.zeros(scores.shape), np.full(n, goal), np.full(n, tank)
    paths[best[goal, tank] == -np.inf] = np.nan  # The masks leave no route.
    rows = np.flatnonzero(best[goal, tank] > -np.inf)
    while len(rows := rows[node[rows] > 0]):
        edge = last_edge[node[rows], left[rows], rows]
        paths[rows, edge], node[rows] = 1, routes.edges[edge, 0]
        left[rows] -= routes.fuel[edge]
    return paths


def declare_flows(routes: Routes) -> pp.Polytope:
    y, nodes = pp.binary(routes.size), np.arange(routes.edges.max() + 1)[:, None]
    leaving = 1 * (nodes == routes.edges[:, 0]) - (nodes == routes.edges[:, 1])
    supply = 1 * (nodes[:, 0] == 0) - (nodes[:, 0] == nodes.max())
    return pp.Polytope(y, {"flow": leaving @ y == supply, "fuel": routes.fuel @ y <= routes.tank})


def generate(side: int, n_trips: int) -> tuple[Routes, np.ndarray, np.ndarray]:
    """Return a grid, each trip's conditions, and the route that its driver noisily prefers."""
    rng, node = np.random.default_rng(0), np.arange(side * side).reshape(side, side)
    steps = [(v, v + 1) for v in node[:, :-1].flat] + [(v, v + side) for v in node[:-1].flat]
    edges = np.array(sorted(steps))
    routes = Routes(edges, rng.integers(1, 6, len(edges)), tank=6 * (side - 1))
    X = rng.normal(size=(n_trips, 8))
    tastes = X @ rng.normal(size=(8, len(edges))) + rng.normal(size=(n_trips, len(edges)))
    return routes, X, pp.argmax(routes, tastes)


def main(side: int = 6, n_trips: int = 1300, alpha="cv") -> dict[str, pp.StructuredPredictor]:
    routes, X, Y = generate(side, n_trips)
    flows = declare_flows(routes)
    X, X_test, Y, Y_test = train_test_split(X, Y, train_size=3 * n_trips // 13, random_state=0)

    print(f"generated data: {routes.size} edges, {len(X)} training and {len(X_test)} test trips")
    print("project on alpha   objective   wrong edges   right routes")
    supersets = {"reals": pp.Reals(routes.shape), "cube": pp.UnitCube(routes.shape)}
    models = {}
    for name, superset in {**supersets, "flows": flows, "routes": routes}.items():
        model = pp.StructuredPredictor(routes, project_on=superset, alpha=alpha)
        models[name], predicted = model.fit(X, Y), model.predict(X_test)
        if not pp.is_output(flows, predicted).all():
            raise SystemExit("some predictions are not routes")
        wrong = np.abs(predicted - Y_test).sum(axis=1)
        print(
            f"{name:<10}{model.alpha_:>6.2g}{model.objective_:>12.5f}{wrong.mean():>14.2f}"
            f"{(wrong == 0).mean():>15.1%}",
            flush=True,
        )
    return models


if __name__ == "__main__":
    main()
