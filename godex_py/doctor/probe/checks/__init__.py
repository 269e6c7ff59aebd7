"""What a probe asks of a model. Each question reports, and teaches the trials what would mend a disagreement."""
