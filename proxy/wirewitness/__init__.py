"""Did the model send less, or did the agent lose it?"""
