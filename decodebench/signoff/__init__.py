"""Release sign-off: a policy, the evidence in a store, a verdict and its report. See docs/signoff.md."""
