from sourcekiln.invoke import collection

ns = collection()
