"""What all importers share: text, tables, launches, options, errors and the run builder."""
