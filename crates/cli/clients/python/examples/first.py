from leash_cli import Leash

with Leash(workspace=".") as leash:
    result = leash.bash("echo hi > note; touch ~/x")
    print("refused:", result.denials[0].target)
    print("removed:", leash.undo().changes[0].path)
