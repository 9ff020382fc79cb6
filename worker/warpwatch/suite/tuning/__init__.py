"""The candidates among which `warpwatch tune` chooses, each a provider that is named for its settings."""

# warpwatch: apart
