"""Train a small network to put groups of digit images in order. It never sees a digit's value."""

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import polyproj as pp
import polyproj.torch as ppt

GROUP = 5
STEPS = 1000
NOISE = 0.25  # Added to training images: without it, the network learns them by heart.
BATCH = 64
TEST_GROUPS = 5000
SEEDS = range(3)


class Sorter(torch.nn.Module):
    """Scores each image for each rank, from its own features and those of its group."""

    def __init__(self, width=64):
        super().__init__()
        linear, relu = torch.nn.Linear, torch.nn.ReLU
        self.encode = torch.nn.Sequential(linear(64, 128), relu(), linear(128, width), relu())
        self.score = torch.nn.Sequential(linear(2 * width, width), relu(), linear(width, GROUP))

    def forward(self, groups):
        own = self.encode(groups)
        context = own.mean(dim=1, keepdim=True).expand_as(own)
        return self.score(torch.cat([own, context], dim=2)).mT  # [group, rank, image]


def draw_groups(images, digits, n_groups, rng):
    """Return groups of images of distinct digits, and the permutation matrices that sort them."""
    values = rng.random((n_groups, 10)).argsort(axis=1)[:, :GROUP]
    counts = np.bincount(digits)
    chosen = np.argsort(digits)[(counts.cumsum() - counts)[values] + rng.integers(counts[values])]
    return torch.tensor(images[chosen], dtype=torch.float32), np.eye(GROUP)[values.argsort(axis=1)]


def train(loss, images, digits, seed):
    torch.manual_seed(seed)
    rng, network = np.random.default_rng(seed), Sorter()
    optimizer = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=STEPS)
    for _ in range(STEPS):
        groups, Y = draw_groups(images, digits, BATCH, rng)
        optimizer.zero_grad()
        loss(network(groups + NOISE * torch.randn_like(groups)), Y).backward()
        optimizer.step()
        schedule.step()
    return network


def accuracies(network, convex_set, geometry, groups, Y):
    """Return the shares of groups wholly in order, and of images at their rank."""
    with torch.no_grad():
        marginals = ppt.project(convex_set, network(groups), geometry=geometry)
    right = (pp.decode(pp.Birkhoff(GROUP), marginals.numpy()) == Y).all(axis=2)
    return right.all(axis=1).mean(), right.mean()


def main():
    """Compare the losses, and return the last network and the held-out groups."""
    torch.set_num_threads(1)
    images, digits = load_digits(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(
        images / 16, digits, test_size=0.25, stratify=digits, random_state=0
    )
    held_out = draw_groups(X_test, y_test, TEST_GROUPS, np.random.default_rng(0))
    losses = {
        "squared": (pp.Reals((GROUP, GROUP)), "euclidean"),
        "Birkhoff": (pp.Birkhoff(GROUP), "euclidean"),
        "Birkhoff, KL": (pp.Birkhoff(GROUP), "kl"),
    }
    print(f"Held-out accuracy on groups of {GROUP}: mean ± s.d. over {len(SEEDS)} seeds")
    print(f"{'loss':<14}{'groups in order':>18}{'images in place':>18}")
    for name, choice in losses.items():
        networks = [train(ppt.ProjectionLoss(*choice), X_train, y_train, seed) for seed in SEEDS]
        runs = np.array([accuracies(network, *choice, *held_out) for network in networks])
        cells = (f"{each.mean():.1%} ± {each.std(ddof=1):.1%}".rjust(18) for each in runs.T)
        print(f"{name:<14}", *cells, sep="", flush=True)
    return networks[-1], held_out[0]


if __name__ == "__main__":
    main()
