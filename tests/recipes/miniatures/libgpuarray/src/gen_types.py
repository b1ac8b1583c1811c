from pathlib import Path

from mako.template import Template

NAME = "first_type"
Path("gpuarray/types.h").write_text(Template('#define GA_NAME "${name}"\n').render(name=NAME))
Path("gpuarray_types.c").write_text(Template('const char *type_name = "${name}";\n').render(name=NAME))
