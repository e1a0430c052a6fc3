class Uses:
    pass
