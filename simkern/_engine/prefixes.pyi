from simkern._engine.sets import Sets

class Frequencies:
    def __init__(self, sets: Sets) -> None: ...
