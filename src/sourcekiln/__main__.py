from sourcekiln.cli import main

raise SystemExit(main())
