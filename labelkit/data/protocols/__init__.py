"""What a kind of answer implements for each workflow. These modules import other layers for annotations only."""
