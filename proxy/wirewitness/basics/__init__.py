"""Small tools that know nothing of models or agents: JSON, files, text, headers and errors."""
