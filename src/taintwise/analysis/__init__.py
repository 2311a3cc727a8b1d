"""Questions asked of the model: rules, explanations, simulations, remedies and differences."""
