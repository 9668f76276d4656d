"""NewsBench (Li et al., arXiv 2403.00862): can a model do a Chinese news editor's work well and safely?"""
