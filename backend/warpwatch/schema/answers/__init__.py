"""What Warpwatch works out from runs: a comparison, findings, a diagnosis and a project's status."""
