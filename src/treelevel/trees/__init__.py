"""The tree engine: forests, their prediction, and histogram boosting. No physics."""
