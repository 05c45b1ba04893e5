import { Leash } from "leash-cli";

const leash = await Leash.open({ workspace: "." });
const result = await leash.bash("echo hi > note; touch ~/x");
console.log("refused:", result.denials[0]?.target);
console.log("removed:", (await leash.undo()).changes[0]?.path);
