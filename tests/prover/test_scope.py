import pipeline


def test_proof_that_depends_on_the_rule_names_that_rule():
    decision = pipeline.decide_formula("separated(a _|_ b | C) => factorizes(a _|_ b | C)")[None]
    assert repr(decision) == "proved (axioms) for generating sequences under the rule composition"
    assert "composition" in decision.as_dict()["scope"]


def test_proof_about_networks_has_no_scope():
    decision = pipeline.decide_formula("separated(a _|_ b | C) => independent(a _|_ b | C)")[None]
    assert repr(decision) == "proved (axioms)"
