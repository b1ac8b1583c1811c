import sys
from pathlib import Path

text = Path(sys.argv[1]).read_text().strip()
Path(f"{sys.argv[1]}.c").write_text(f'const char *preamble = "{text}";\n')
