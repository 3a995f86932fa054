"""The built-in studies. To add one, write its module and register it here."""

from pipeline.studies import (
    bayes_ball,
    composition,
    criteria,
    discovery,
    extension,
    incoherence,
    markov,
    missing_data,
    perfect,
    sampling,
)

STUDIES = {
    "bayes-ball": bayes_ball.STUDY,
    "markov": markov.STUDY,
    "composition": composition.STUDY,
    "criteria": criteria.STUDY,
    "incoherence": incoherence.STUDY,
    "extension": extension.STUDY,
    "perfect": perfect.STUDY,
    "missing-data": missing_data.STUDY,
    "sampling": sampling.STUDY,
    "discovery": discovery.STUDY,
    "belief-discovery": discovery.BELIEF_STUDY,
}
