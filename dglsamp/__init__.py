"""Graph samplers and GNN training for DGL, on a partitioned Arrow store.

Names load on first use, so that importing the package costs nothing.
"""

from dglsamp import compat

compat.install()

TYPE_CHECKING = False  # importing `typing` for it would slow every start of Python
if TYPE_CHECKING:
    from dglsamp import nn as nn
    from dglsamp.comparison.compare import compare as compare
    from dglsamp.comparison.tune import tune as tune
    from dglsamp.graph.norm import Norm as Norm
    from dglsamp.interop.graph import Graph as Graph
    from dglsamp.interop.graph import open as open
    from dglsamp.interop.loader import DataLoader as DataLoader
    from dglsamp.interop.precompute import precompute as precompute
    from dglsamp.prediction.predict import predict as predict
    from dglsamp.prediction.predictor import Predictor as Predictor
    from dglsamp.samplers.asgcn import ASGCNSampler as ASGCNSampler
    from dglsamp.samplers.cluster import ClusterSampler as ClusterSampler
    from dglsamp.samplers.fastgcn import FastGCNSampler as FastGCNSampler
    from dglsamp.samplers.full import FullSampler as FullSampler
    from dglsamp.samplers.labor import LABORSampler as LABORSampler
    from dglsamp.samplers.ladies import LADIESSampler as LADIESSampler
    from dglsamp.samplers.sage import SAGESampler as SAGESampler
    from dglsamp.samplers.saint import SAINTSampler as SAINTSampler
    from dglsamp.samplers.temporal import TemporalSampler as TemporalSampler
    from dglsamp.samplers.vrgcn import VRGCNSampler as VRGCNSampler
    from dglsamp.store.errors import DglsampError as DglsampError
    from dglsamp.store.ingest import ingest as ingest
    from dglsamp.training.train import train as train

_SAMPLERS = ("ASGCN", "Cluster", "FastGCN", "Full", "LABOR", "LADIES", "SAGE", "SAINT", "Temporal", "VRGCN")
_HOMES = {f"{name}Sampler": f"samplers.{name.lower()}" for name in _SAMPLERS} | {
    "DataLoader": "interop.loader",
    "DglsampError": "store.errors",
    "Graph": "interop.graph",
    "Norm": "graph.norm",
    "Predictor": "prediction.predictor",
    "compare": "comparison.compare",
    "ingest": "store.ingest",
    "open": "interop.graph",
    "precompute": "interop.precompute",
    "predict": "prediction.predict",
    "train": "training.train",
    "tune": "comparison.tune",
}
__all__ = [*_HOMES, "nn"]


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name == "nn":
        return import_module("dglsamp.nn")
    if name not in _HOMES:
        raise AttributeError(f"module 'dglsamp' has no attribute {name!r}")
    return getattr(import_module(f"dglsamp.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
