"""Does every backend still decode the same tokens, as fast as before?"""
