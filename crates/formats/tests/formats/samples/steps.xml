<plan format="hcclang-plan" version="1" name="a &quot;b&quot; &lt;c&gt; &amp; d&#10;\u{1b} \u{5c}u{41} 环" target="aicpu" origin="compiled" counts="any" grain="8">
  <collective kind="gather" ranks="2" root="1" in-place="true"/>
  <rank id="0">
    <slot id="0" kind="scratch" blocks="1" width="1/4"/>
    <queue id="0">
      <signal to="1" flag="ready"/>
      <wait from="1" flag="3"/>
      <wait from="1" flag="pacing:2"/>
      <copy piece="1/4..1/2" src="0:input[0]" dst="0:slot0[0]" line="ring.py:10"/>
      <reduce piece="1/4..1/2" src="0:slot0[0]" dst="1:output[1]" line="a:b.xml:10" step="tb 2 step 1 (rrc)"/>
      <fold piece="1/4..1/2" src="0:input[0] 1:slot1[2]+1/8 1:output[1]+0" dst="1:slot1[2]+1/8"/>
      <copy piece="0..1" blocks="2" length="3" src="0:input[0]" dst="0:slot0[0]" layer="1" done="4"/>
    </queue>
    <queue id="1"/>
  </rank>
  <rank id="1">
    <slot id="0" kind="onchip" blocks="1" width="1"/>
    <slot id="1" kind="message" blocks="3" width="3/8"/>
  </rank>
</plan>
