#define PY_SSIZE_T_CLEAN
#include <Python.h>

static PyObject *adler32(PyObject *self, PyObject *arguments) {
  const unsigned char *data;
  Py_ssize_t size;
  unsigned long low = 1, high = 0;
  if (!PyArg_ParseTuple(arguments, "y#", &data, &size)) return NULL;
  for (Py_ssize_t at = 0; at < size; at++) {
    low = (low + data[at]) % 65521;
    high = (high + low) % 65521;
  }
  return PyLong_FromUnsignedLong(high << 16 | low);
}

static PyMethodDef methods[] = {{"adler32", adler32, METH_VARARGS}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "checksum", NULL, -1, methods};

PyMODINIT_FUNC PyInit_checksum(void) { return PyModule_Create(&module); }
