"""The training loop that the method examples share. Each example takes a store as its argument."""

import torch
import torch.nn.functional as F

FEATURES = {"prefetch_node_feats": ["feat"], "prefetch_labels": ["label", "train_mask"]}


def fit(model, loader, loss_of, epochs=10):
    """`loss_of(input_nodes, blocks)` gives a batch's loss."""
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    model.train()
    for _ in range(epochs):
        for input_nodes, _, blocks in loader:
            loss = loss_of(input_nodes, blocks)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
    model.eval()


def cross_entropy(logits, blocks):
    """Over the training nodes among the outputs: a subgraph holds others too."""
    trains, labels = blocks[-1].dstdata["train_mask"], blocks[-1].dstdata["label"]
    return F.cross_entropy(logits[trains], labels[trains], reduction="sum") / trains.sum().clamp(min=1)


@torch.no_grad()
def report(g, model, exact_sampler, table):
    """Print the test accuracy with every neighbour. `table` has the model's input for each node."""
    input_nodes, output_nodes, blocks = exact_sampler.sample(g, g.split("test"))
    predicted = model(blocks, torch.as_tensor(table[input_nodes])).argmax(1)
    labels = g.get_node_storage("label").fetch(output_nodes)
    print(f"test accuracy {(predicted == labels).float().mean():.3f}")
