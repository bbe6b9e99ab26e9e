from rotorear.cli import main

raise SystemExit(main())
