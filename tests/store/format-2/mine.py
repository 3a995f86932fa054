# mine.py, beside the config
import pipeline


@pipeline.study("sequences", theorems=["keeps_first"], questions=["grows"], measures=["focal_sets"])
def growth(model, factor: int = 2):
    """How fast do joints grow?"""
    first, joint = model.components[0], model.joint()
    return {
        "keeps_first": joint.marginal(first.frame) == first,
        "grows": len(joint) > factor * len(first),
        "focal_sets": len(joint),
    }
