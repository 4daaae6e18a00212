"""What a model is trained to do: its examples, its loss and its score."""

from dglsamp.config import Config
from dglsamp.tasks.base import Task
from dglsamp.tasks.links.task import LinkTask
from dglsamp.tasks.supervised import Supervised
from dglsamp.tasks.walks import Walks


def task_for(config: Config) -> type[Task]:
    return LinkTask if config.predicts_links else Walks if config.unsupervised else Supervised
