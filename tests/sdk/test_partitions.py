"""On Dask, equal rows are separate samples, and a second run of the job asks no model."""

import itertools

import dask.bag
from dask.distributed import Client

from gptmagic import Agent


def check_votes(scripted, schedulers):
    numbers = itertools.count()
    model = scripted(lambda _: str(next(numbers)))
    for name, scheduler in schedulers():
        rows = dask.bag.from_sequence([name] * 6, npartitions=3)
        batch, single, asked = Agent("Vote."), Agent("Vote alone."), len(model.requests)
        for job in (rows.map_partitions(lambda r, a=batch: a.each(r).answers), rows.map(single)):
            votes = job.compute(scheduler=scheduler, num_workers=2)
            assert len(set(votes)) == 6
            assert job.compute(scheduler=scheduler, num_workers=2) == votes
        assert len(model.requests) == asked + 12


def test_on_a_cluster(scripted):
    def cluster():
        with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
            yield "cluster", client

    check_votes(scripted, cluster)


def test_on_the_local_schedulers(scripted):
    check_votes(scripted, lambda: [(name, name) for name in ("threads", "processes")])
