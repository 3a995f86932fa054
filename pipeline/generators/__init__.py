"""Random and exhaustive model generators. A model is a function of a seed (`key`) and its number."""
