"""The literal definitions, in fractions. They share no code with the product."""
