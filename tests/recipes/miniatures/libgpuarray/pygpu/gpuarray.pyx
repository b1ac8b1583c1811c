cdef extern const char *where_it_opens(const char *name)


def opens(bytes name):
    return where_it_opens(name).decode()
