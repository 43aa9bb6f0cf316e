"""How good a forecast is: the PIT, Frosini's test, proper scores and divergence."""
