"""What a chart can show along its y axis: rates, times, costs, resources and counters."""
