from doorsign.cli import main

raise SystemExit(main())
