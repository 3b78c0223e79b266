"""Text and plots for a terminal, shared by the command line and the viewer. Nothing here imports Textual."""
