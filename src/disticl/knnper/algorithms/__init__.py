"""The baselines, one module each, named as in `settings.names.METHODS`.

`start(schedule, value, fedavg)` gives the first state for one of the candidates under `tuning`,
`run_round(state, round, value)` changes it by one round, and `personal(state, client)` gives the
weights with which a client predicts. A method that follows FedAvg finds its `lr` in the schedule.
"""

from disticl.knnper.algorithms import apfl, clustered_fl, ditto, fedavg, fedavg_plus, fedrep, local
from disticl.knnper.algorithms.base import Algorithm

ALGORITHMS: dict[str, Algorithm] = {
    "local": local,
    "fedavg": fedavg,
    "fedavg_plus": fedavg_plus,
    "clustered_fl": clustered_fl,
    "ditto": ditto,
    "fedrep": fedrep,
    "apfl": apfl,
}
