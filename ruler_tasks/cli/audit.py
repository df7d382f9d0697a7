import argparse
import json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="a dataset")
    parser.add_argument(
        "--readers", metavar="A,B", help="default: solver,grep,bm25,odd-one-out,window-4k,echo,no-context"
    )
    parser.add_argument(
        "--samples", type=int, metavar="N", help="only the first N rows of each task and length"
    )
    parser.add_argument("--json", action="store_true", help="print JSON, with recall too")


def execute(args: argparse.Namespace) -> int:
    from ..data.audit import READERS, audit

    result = audit(args.data, readers=args.readers or READERS, samples=args.samples)
    print(json.dumps(result.to_json(), indent=2) if args.json else result)
    return 0
