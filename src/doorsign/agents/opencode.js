// Written by `doorsign guard install opencode`, which overwrites any edit.
// OpenCode has no command hooks, so this plugin runs `doorsign hook opencode` around each call.
import { execFile } from "node:child_process"

const { command, variables } = SETTINGS

// If doorsign is gone, slow or broken, the verdict is empty and the call runs.
const ask = (event) =>
  new Promise((resolve) => {
    const child = execFile("/bin/sh", ["-c", command], { timeout: 60_000 }, (_, stdout) => {
      try {
        resolve(JSON.parse(stdout))
      } catch {
        resolve({})
      }
    })
    child.stdin.on("error", () => {})
    child.stdin.end(JSON.stringify(event))
  })

export const Doorsign = async ({ client, directory }) => {
  const check = async (input, output) => {
    const verdict = await ask({ cwd: directory, input, output })
    if (verdict.for_person) {
      console.error(verdict.for_person)
    }
    if (verdict.ends_run) await client.session.abort({ path: { id: input.sessionID } })
    return verdict
  }

  return {
    "shell.env": async (_, { env }) => {
      for (const [name, value] of Object.entries(variables)) env[name] ??= process.env[name] ?? value
    },
    "chat.message": async ({ sessionID }) => void (await check({ sessionID }, {})),
    "tool.execute.before": async (input, output) => {
      const verdict = await check(input, output)
      if (verdict.blocked) throw new Error(verdict.for_model)
    },
    "tool.execute.after": async (input, output) => {
      const { for_model: text } = await check(input, output)
      if (!text) return
      if (Array.isArray(output.content)) output.content.push({ type: "text", text })
      else output.output += `\n\n${text}`
    },
  }
}
