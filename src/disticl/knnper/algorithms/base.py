"""What every baseline is made of."""

from typing import NamedTuple, Protocol

from torch import Tensor

from disticl.knnper.rounds import Round, Schedule

State = dict[str, Tensor]


class Start(NamedTuple):
    state: State
    schedule: Schedule
    round: int = 0


class Algorithm(Protocol):
    def start(self, schedule: Schedule, value: float, fedavg: State) -> Start: ...

    def run_round(self, state: State, round: Round, value: float) -> None: ...

    def personal(self, state: State, client: int) -> Tensor: ...


def for_each_client(schedule: Schedule, weights: Tensor) -> Tensor:
    return weights.repeat(len(schedule.train_indices), 1)
