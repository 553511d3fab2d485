"""Each method's code, by its name in `settings.names.METHODS`."""

from disticl.icl.methods import baselines, predicted, two_phase
from disticl.icl.methods.base import Method

GATHER: dict[str, Method] = {
    "zero_shot": baselines.zero_shot,
    "proxy_only": baselines.proxy_only,
    "singleton": baselines.singleton,
    "social_learning": baselines.social_learning,
    "uniform": baselines.uniform,
    "random": baselines.random,
    "infinite": baselines.infinite,
    "proxy_pool": baselines.proxy_pool,
    "learned": predicted.learned,
    "moments": predicted.moments,
    "joint": predicted.joint,
    "label_rule": predicted.label_rule,
    "two_phase": two_phase.gather,
}
