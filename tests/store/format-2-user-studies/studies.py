import pipeline
from pipeline.batch import Claim, Column, Findings, Share, StatementKeys, Study, at_statement, mean, rate


class Above:
    def __init__(self, threshold):
        self.threshold = threshold

    def __call__(self, count):
        return count > self.threshold

    def excess(self, count):
        return count - self.threshold


RULE = Above(1)
EXCESS = Above(2).excess
STATEMENT = pipeline.Statement(["X1"], ["X2"], [])
FRAME = pipeline.Frame({"X1": ["a", "b"]})
WEIGHTS = [1, 2, 3]


@pipeline.study("networks", questions=["dense", "separated"], measures=["excess"])
def density(network):
    edges = len(network.graph.edges)
    excess = EXCESS(edges) * WEIGHTS[len(FRAME)]
    return {"dense": RULE(edges), "separated": network.check(STATEMENT).separated, "excess": excess}


class Keys(StatementKeys):
    below: Share = 0.01


def examine(sample):
    verdicts = sample.verdicts()
    near = rate(verdicts.gaps < sample.keys.below, premise=~verdicts.holds["independent"])
    cases = {"near": near, "entries": mean(sample.sizes * 1.0)}
    return Findings(cases, {"largest_gap": verdicts.gaps.max(axis=1)}, verdicts)


CLAIMS = [
    Claim("near", "question", "nearly independent", witness=at_statement),
    Claim("entries", "measure", "table entries", bounds=(0, 100)),
]
NEAR = Study("near", "networks", examine, CLAIMS, keys=Keys, columns=[Column("largest_gap", "float64", "of all")])
